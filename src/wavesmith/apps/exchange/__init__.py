"""Events and turns as the files of other tools, and back."""
