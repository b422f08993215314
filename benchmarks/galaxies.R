# The model of mixture_speed.py in NIMBLE. Prints the seconds spent sampling, then each draw's
# number of clusters.
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE)
y <- scan(commandArgs(TRUE)[1], quiet = TRUE)
n <- length(y)
slots <- 50
code <- nimbleCode({
  concentration ~ dgamma(1, 1)
  z[1:n] ~ dCRP(concentration, size = n)
  for (k in 1:slots) {
    variance[k] ~ dinvgamma(shape = 2, scale = 2)
    centre[k] ~ dnorm(20, var = variance[k] / 0.05)
  }
  for (i in 1:n) y[i] ~ dnorm(centre[z[i]], var = variance[z[i]])
})
set.seed(1)
start <- list(concentration = 1, z = rep(1, n), variance = rep(1, slots), centre = rep(20, slots))
model <- nimbleModel(code, list(n = n, slots = slots), list(y = y), start)
mcmc <- buildMCMC(configureMCMC(model, monitors = "z", print = FALSE))
invisible(compileNimble(model))
compiled <- compileNimble(mcmc, project = model)
elapsed <- system.time(compiled$run(21000, nburnin = 1000, progressBar = FALSE))[["elapsed"]]
counts <- apply(as.matrix(compiled$mvSamples), 1, function(z) length(unique(z)))
cat("\nRESULT", elapsed, counts, "\n")
