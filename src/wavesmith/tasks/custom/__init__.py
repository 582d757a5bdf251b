"""Tasks that users register: any target and loss for each recording."""
