"""The common workload: 256-byte bodies, in batches of ten, to a handler that does nothing."""

BATCH = 10
REGION, ACCOUNT = "us-east-1", "123456789012"


def handler(event, context):
    pass


def bodies(count):
    return [f'{{"id":"{number:010d}","pad":"{"x" * 228}"}}' for number in range(count)]


def chunks(items):
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def template(source_type="AWS::SQS::Queue", source=None, function=None, **mapping):
    code = {"ZipFile": "def handler(event, context): pass"}
    function = {"Runtime": "python3.13", "Handler": "index.handler", "Code": code} | (
        function or {}
    )
    links = {"EventSourceArn": {"Fn::GetAtt": ["Source", "Arn"]}, "FunctionName": {"Ref": "Fn"}}
    return {
        "Resources": {
            "Source": {"Type": source_type, "Properties": source or {}},
            "Fn": {"Type": "AWS::Lambda::Function", "Properties": function},
            "Mapping": {
                "Type": "AWS::Lambda::EventSourceMapping",
                "Properties": {"BatchSize": BATCH, **links, **mapping},
            },
        }
    }
