from shadowcat.cli.main import app

app(prog_name="shadowcat")
