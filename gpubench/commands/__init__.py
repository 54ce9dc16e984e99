"""Each command under its own name: its KIND, its function, and in view.py how it is shown."""
