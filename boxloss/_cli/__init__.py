"""The `boxloss` command. `--help` imports nothing but argparse."""
