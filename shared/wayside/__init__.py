"""The Wayside library: sharing, the round's protocol, perception and safety."""
