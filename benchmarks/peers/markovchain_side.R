# R markovchain's side: fits a mixture of lags 1 and 2 to the one-column CSV file named, and prints
# its least time and the log-likelihood of its estimate.
suppressMessages(library(markovchain))
series <- as.character(read.csv(commandArgs(TRUE)[1])[[1]])
fit <- fitHigherOrder(series, order = 2)
seconds <- min(replicate(5, system.time(for (i in 1:10) fitHigherOrder(series, 2))[["elapsed"]])) / 10
scored <- 3:length(series)
# Its matrices have a column per origin.
term <- function(lag) fit$lambda[lag] * fit$Q[[lag]][cbind(series[scored], series[scored - lag])]
cat(sprintf('\n{"seconds": %g, "answer": %.6f}\n', seconds, sum(log(term(1) + term(2)))))
