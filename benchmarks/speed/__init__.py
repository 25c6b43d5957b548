"""One table of times: every feature, through every interface, beside a peer or a physical baseline."""
