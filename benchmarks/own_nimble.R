# A model of own_likelihood_speed.py in NIMBLE. Arguments: the model's name, a file of R that sets
# `given` and `start`, the name of a parameter, and the draws. Prints the seconds spent sampling,
# then each draw's number of clusters, then each draw of the parameter.
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE)
models <- list(
  Regressions = nimbleCode({
    concentration ~ dgamma(1, 1)
    z[1:n] ~ dCRP(concentration, size = n)
    for (k in 1:slots) {
      intercept[k] ~ dnorm(0, sd = 3)
      slope[k] ~ dnorm(0, sd = 2)
    }
    sigma ~ T(dnorm(0, sd = 1), 0, )
    for (i in 1:n) y[i] ~ dnorm(intercept[z[i]] + slope[z[i]] * x[i], sd = sigma)
  }),
  `Student-t` = nimbleCode({
    concentration ~ dgamma(1, 1)
    z[1:n] ~ dCRP(concentration, size = n)
    for (k in 1:slots) {
      centre[k] ~ dnorm(0, sd = 10)
      log_scale[k] ~ dnorm(0, sd = 0.5)
    }
    nu ~ dgamma(2, 0.2)
    for (i in 1:n) y[i] ~ dt(centre[z[i]], sigma = exp(log_scale[z[i]]), df = nu)
  }),
  `Random effects` = nimbleCode({
    concentration ~ dgamma(1, 1)
    z[1:n] ~ dCRP(concentration, size = n)
    mean ~ dnorm(0, sd = 2)
    sd ~ T(dnorm(0, sd = 2), 0, )
    for (k in 1:slots) effect[k] ~ dnorm(mean, sd = sd)
    beta ~ dnorm(0, sd = 1)
    for (i in 1:n) for (j in 1:10) y[i, j] ~ dpois(exp(effect[z[i]] + beta * x[10 * (i - 1) + j]))
  }),
  Seizures = nimbleCode({
    concentration ~ dgamma(1, 1)
    z[1:n] ~ dCRP(concentration, size = n)
    for (k in 1:slots) level[k] ~ dnorm(1.5, sd = 2)
    treatment ~ dnorm(0, sd = 1)
    last ~ dnorm(0, sd = 1)
    age ~ dnorm(0, sd = 1)
    for (i in 1:n) for (j in 1:4) {
      y[i, j] ~ dpois(exp(level[z[i]] + treatment * treated[i] + last * (j == 4) + age * x[i]))
    }
  })
)
arguments <- commandArgs(TRUE)
source(arguments[2])
y <- if (length(y) > given$n) matrix(y, given$n, byrow = TRUE) else y
set.seed(1)
model <- nimbleModel(models[[arguments[1]]], given, list(y = y), start)
mcmc <- buildMCMC(configureMCMC(model, monitors = c("z", arguments[3]), print = FALSE))
invisible(compileNimble(model))
compiled <- compileNimble(mcmc, project = model)
elapsed <- system.time(compiled$run(1000 + as.integer(arguments[4]), nburnin = 1000, progressBar = FALSE))[["elapsed"]]
draws <- as.matrix(compiled$mvSamples)
counts <- apply(draws[, startsWith(colnames(draws), "z[")], 1, function(z) length(unique(z)))
cat("\nRESULT", elapsed, counts, draws[, arguments[3]], "\n")
