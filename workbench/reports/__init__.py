"""Notebooks run through papermill and exported as offline pages."""
