"""Clip tasks whose outputs are numbers: the regressor, and the tasks that users register."""
