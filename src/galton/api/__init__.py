"""The calls that users make: thin fronts on the layers below."""
