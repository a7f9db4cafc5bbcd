from galton.cli import run

run()
