"""Readers that turn files into plain tables and items, and the writing of files and folders."""
