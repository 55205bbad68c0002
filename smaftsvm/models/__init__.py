"""The models that users build and fit."""
