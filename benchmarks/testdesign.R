# CPU milliseconds per item of TestDesign's shadow test: EAP, maximum information, no exposure control.
# Rscript testdesign.R EXAMINEES ITEMS ATTRIBUTES RULES [PASSAGES]
suppressPackageStartupMessages(library(TestDesign))
files <- commandArgs(trailingOnly = TRUE)
pool <- loadItemPool(files[2])
attributes <- loadItemAttrib(files[3], pool)
passages <- if (length(files) > 4) loadStAttrib(files[5], attributes)
rules <- loadConstraints(files[4], pool, attributes, passages)
config <- createShadowTestConfig(
  MIP = list(solver = if (is.null(passages)) "Rglpk" else "Rsymphony", gap_limit = 1e-4),
  exposure_control = list(method = "NONE")
)
set.seed(1)
run <- function(n) Shadow(config, rules, true_theta = rnorm(n), force_solver = TRUE)
invisible(run(2))
n <- as.integer(files[1])
seconds <- system.time(run(n))
cat("\n", 1000 * sum(seconds[1:2]) / (n * rules@test_length), "\n")
