"""What the tasks' recipes share."""
