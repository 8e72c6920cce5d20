# CPU milliseconds per item of TestDesign's shadow test: EAP, maximum information, no exposure control.
# Rscript testdesign.R ITEMS ATTRIBUTES RULES [PASSAGES]
suppressPackageStartupMessages(library(TestDesign))
files <- commandArgs(trailingOnly = TRUE)
pool <- loadItemPool(files[1])
attributes <- loadItemAttrib(files[2], pool)
passages <- if (length(files) > 3) loadStAttrib(files[4], attributes)
rules <- loadConstraints(files[3], pool, attributes, passages)
cost <- function(solver, n) {
  config <- createShadowTestConfig(
    MIP = list(solver = solver, gap_limit = 1e-4), exposure_control = list(method = "NONE")
  )
  set.seed(1)
  seconds <- system.time(Shadow(config, rules, true_theta = rnorm(n), force_solver = TRUE))
  1000 * sum(seconds[1:2]) / (n * rules@test_length)
}
# Which is fastest depends on the bank and the build. With passages, TestDesign advises against the others.
solvers <- if (is.null(passages)) c("Rglpk", "Rsymphony", "lpSolve") else "Rsymphony"
solvers <- Filter(function(solver) requireNamespace(solver, quietly = TRUE), solvers)
first <- cost(solvers[1], 1)
best <- if (length(solvers) > 1) names(which.min(sapply(solvers, cost, n = 5))) else solvers
# Up to 60 examinees, in about 15 seconds.
examinees <- max(2, min(60, floor(15000 / (first * rules@test_length))))
cat("\n", best, cost(best, examinees), "\n")
