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
    correction       finds the inputs and the read-out that make the chip classify again

To fit a new kind of device, implement `forward.readout.Device`. To fit a new effect of the lab,
add its `Prior` to `ForwardModel.priors` and its columns of the Jacobian to `ForwardModel.predict`.
"""
