"""All that imports Faust. Faust supplies group membership, the agents and the web server.

Start with `app`, which turns the topology into a Faust app. `tables` starts and stops lanes after
a rebalance, `views` serves the routes, and `internals` has every use of Faust's private names.
"""
