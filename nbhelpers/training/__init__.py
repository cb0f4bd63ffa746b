"""The user's model and loss: what their errors say, and how to run them and leave no trace."""
