"""The memory of a launch, and each access to it: checked, traced and carried out."""
