"""Order more of an item. The mapping's filter lets through only those that have sold out."""


def handler(event, context):
    for record in event["Records"]:
        print(f"Reordering {record['dynamodb']['Keys']['sku']['S']}")
