"""Access to all the lanes of a deployment, for the commands that change its state.

Start at `open`. It gives the `Lanes` of a state directory (`folder`), or those of a fleet, restored
from their changelogs (`fleet`).
"""
