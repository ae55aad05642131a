"""CloudFormation templates and cloud assemblies, read into the model."""

from esm_constructs.template.project import Project
from esm_constructs.template.stack import Assumptions

__all__ = ["Assumptions", "Project"]
