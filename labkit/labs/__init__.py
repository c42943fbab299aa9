"""The course's widgets."""
