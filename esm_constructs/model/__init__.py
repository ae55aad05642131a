"""What a template deploys: mappings, their sources and their functions, and AWS's limits.

The constructs, the rules and the runtime all read these classes. Standard library only.
"""
