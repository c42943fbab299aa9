"""A lecturer's side of the exercises: their folder, the handout made from it, and marking."""
