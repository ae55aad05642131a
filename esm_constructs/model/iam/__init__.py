"""What an execution role may do, as far as the template shows, and what a mapping needs of it."""

from esm_constructs.model.iam.role import Role

__all__ = ["Role"]
