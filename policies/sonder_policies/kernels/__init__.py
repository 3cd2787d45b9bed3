"""A population's perceptron and Adam on the CPU, checked against NumPy as they are loaded.

At these sizes torch spends as long between its operations as in them. Here several minibatches
are one call, and each seed is one thread's work, so no result depends on the number of threads.
"""
