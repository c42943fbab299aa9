"""Pictures of layouts, tensors and reports."""
