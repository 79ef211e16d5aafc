"""Feature encoding, target encoding, the target transform, feature selection and feature weights."""
