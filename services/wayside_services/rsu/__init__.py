"""The roadside unit: stores envelopes, and answers with its shares. It never imports torch."""
