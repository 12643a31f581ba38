"""From lab measurements to what was built, and to a chip that classifies again.

A probe is a row of L input amplitudes. Its N output powers are modelled as

    P_j = level · g_j · |Σ_i T_ji G_i a_i|² + background_j

with the array's transfer matrix T, the lab's complex input gains G and its output gains g.
Fields go as e^{+iβz}, so a longer path into an input is a larger phase.
"""
