"""The files and folders that the commands read and write."""
