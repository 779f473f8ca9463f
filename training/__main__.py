import os

# Kineto otherwise logs the start and the end of every capture.
os.environ.setdefault("KINETO_LOG_LEVEL", "6")

from training.cli import app

app(prog_name="python -m training")
