"""What one student's work may take when it is marked. docs/limits.md states these."""

SECONDS = 60  # for one statement or one exercise
MEMORY_GIB = 4
MAX_RESTARTS = 10  # for the statements of one notebook
MAX_SUBMISSION_BYTES = 2**30
