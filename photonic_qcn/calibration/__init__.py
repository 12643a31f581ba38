"""From lab measurements to what was built, and to a chip that classifies again.

A probe is a row of L input amplitudes. Its N output powers are modelled as

    P_j = level · g_j · |Σ_i T_ji G_i a_i|² + background_j

with the array's transfer matrix T, the lab's complex input gains G and its output gains g.
Fields go as e^{+iβz}, so a longer path into an input is a larger phase.

One inference engine fits every device. `calibrator` runs its steps in this order:

    screening        sets aside or refuses readings that no fit could use
    forward.readout  predicts the readings and their Jacobian from one vector of parameters
    multistart       finds the deepest local minimum, and any that are degenerate with it
    posterior        refines it, estimates the noise and the covariance, and tests the fit
    diagnosis        names the labelling error behind a fit that fails
    intervals        carries the covariance to couplings and other physical quantities

A die's amplitudes a come from its heaters, so `forward.launch` adds their parameters to the same
fit. `heater_search` finds where that fit starts, `heater_die` runs it or a re-trim, and
`closed_loop` does so while it measures. `simulation.correction` then makes the chip classify again.

To fit a new kind of device, implement `forward.readout.Device`; to fit another way of
launching light, `forward.readout.Launch`. To fit a new effect of the lab, add its `Prior` to
`ForwardModel.priors` and its columns of the Jacobian to `ForwardModel.predict`.
"""
