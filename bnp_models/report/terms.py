"""The terms that a report may use. It defines those that it does use."""

import re

TERMS = {
    "Cluster": "A set of rows that one simple distribution describes. A skewed or curved group can "
    "take several clusters.",
    "Stray": "A row in a cluster that is too small to count as a group, such as an outlier.",
    "Certainty": "The share of the draws that keep a row in its cluster. For a cluster, it is the "
    "mean over its rows.",
    "State": "A regime that a series is in for one or more steps. It is a cluster of rows.",
    "Autocorrelation": "The correlation between rows that are some steps, the lag, apart.",
    "Feature": "A hidden attribute of a row. A row may have any number of features.",
    "View": "A set of columns that group the rows in the same way.",
    "CRP": "The Chinese restaurant process, a prior on the ways to divide rows into clusters.",
    "MFM": "The mixture of finite mixtures, a prior with a finite but unknown number of clusters.",
    "HDP": "The hierarchical Dirichlet process, a prior on clusters that known groups share.",
    "IBP": "The Indian buffet process, a prior on features that a row either has or lacks.",
    "Topic": "A set of probabilities for the terms. Each document mixes some topics.",
    "Support": "The share of the draws in which a feature, view or topic appears.",
    "Base measure": "The prior for the parameters of one cluster, such as its mean and spread.",
    "Prior": "What the model takes to be plausible before it sees the data.",
    "Posterior": "What is plausible after seeing the data, if the model is right.",
    "Draw": "One plausible answer from the posterior. A probability here is a share of draws.",
    "Chain": "One run of the sampler, from a start of its own.",
    "Tuning": "The first part of a chain, which looks for the answer and is then discarded.",
    "R-hat": "The spread of all chains over the spread within one. It is 1 when they agree. The "
    "tables call it r_hat.",
    "Effective sample size": "How many independent draws these are worth. The tables call it "
    "ess_bulk.",
    "sd": "The standard deviation.",
    "Rank correlation": "How far two columns rise together, from -1 to 1, judged by their order.",
    "Penalty": "The fall in the sum of squares that one more cluster or feature must bring.",
    "Objective": "The sum of squared errors plus the penalties. The fit makes it small.",
    "n_clusters": "The number of clusters or topics that have a member, of any size.",
    "n_components": "The number of clusters in the population, including any with no row here.",
    "largest_share": "The share of the rows, or words, in the largest cluster or topic.",
    "entropy": "How evenly the rows are spread over clusters. It is log K for K equal clusters.",
    "partition_distance": "How far each draw's clusters are from those of one fixed draw.",
    "structure_distance": "How far each draw's features are from those of one fixed draw.",
    "grouping_distance": "How far each draw's sets of columns are from those of one fixed draw.",
    "n_active": "The number of features or views of any size.",
    "n_substantial": "The number of features or views that set apart at least 5% of the rows.",
    "n_values": "The number of values that features take.",
    "measure": "What is compared between the real series and the simulated ones.",
    "n_chains": "The number of chains that found it.",
    "features_per_row": "The mean number of features in which a row lacks the usual value.",
    "columns_in_views": "The number of columns that follow some grouping of the rows.",
    "log_likelihood_per_word": "How well the topics explain a word, on average. Higher is better.",
    "factor_strength": "The spread of the rows along a continuous factor, over that of the noise.",
    "concentration": "How readily the prior opens a new cluster or topic. In a mixture of finite "
    "mixtures, it is how equal their sizes are.",
    "group_concentration": "How alike the groups, or documents, are in the clusters that they use.",
    "transition_concentration": "How little the next state depends on the present one.",
    "stickiness": "The prior's extra weight on staying in a state, as a number of steps.",
    "discount": "How much the prior favours many small clusters or values. At 0 it does not.",
    "gamma": "How readily the prior adds a feature or a view.",
    "theta": "How rare the features are. A larger value spreads rows over more features.",
    "noise_sd": "The standard deviation of what the model does not explain in a cell.",
    "effect_sd": "The typical size of a feature's effect on a column.",
    "loading_sd": "The typical size of a continuous factor's effect on a column.",
    "intercept": "A column's mean, apart from the features.",
    "bias": "The log odds of a link, apart from the attributes.",
    "weight_sd": "The typical size of an attribute's effect on the log odds of a link.",
    "sociability_sd": "How much nodes differ in their log odds of a link to anyone.",
    "smoothing": "How evenly a topic spreads over the terms. A small value favours a few terms.",
    "real_mean": "The centre around which the clusters' means lie.",
    "real_sd": "How far the clusters' means lie from that centre.",
    "real_noise_sd": "The standard deviation within a cluster.",
    "real_kappa": "The variance within a cluster over the variance between the clusters' means.",
    "real_scale": "The typical variance within a cluster.",
    "real_covariance": "The typical covariance within a cluster.",
    "real_pooling": "How alike the clusters are in shape, as a number of rows of evidence.",
    "real_dof": "How alike the clusters are in shape. A larger value means more alike.",
    "real_shape": "How alike the clusters are in variance. A larger value means more alike.",
    "score_mean": "The centre around which the clusters' mean scores lie.",
    "score_df": "It is infinite because the scores take their tails from real_df.",
    "score_spread": "The unit of the scores.",
    "score_kappa": "The variance of the scores within a cluster over that between the clusters.",
    "score_pooling": "How alike the clusters' scores are in shape, as a number of rows.",
    "score_covariance": "The typical covariance of the scores within a cluster.",
    "real_shrinkage": "How close the states' autoregressions stay to a random walk.",
    "real_df": "How light a cluster's tails are. Under 10 means frequent outliers.",
    "real_bend": "The learned transform that takes the skew out of a column.",
    "real_low": "The lower end of a column's range.",
    "real_high": "The upper end of a column's range.",
    "real_centre": "The value that a column's transform leaves in place.",
    "real_spread": "The scale on which a column's transform bends.",
    "count_shape": "How alike the clusters' mean counts are.",
    "count_rate": "With count_shape, it sets the typical mean count. A larger one lowers that.",
    "count_dispersion": "How close a cluster's counts are to Poisson. Small means more varied.",
    "ordinal_concentration": "How closely a cluster's shares of the levels follow a trend.",
    "ordinal_tilt": "How far a cluster may lean towards the low or the high levels.",
    "ordinal_shares": "The typical share of each level.",
    "binary_a": "The prior's weight on the second label, or on 1, within a cluster.",
    "binary_b": "The prior's weight on the first label, or on 0, within a cluster.",
    "spike_concentration": "How evenly a cluster spreads over a column's spikes and other values.",
    "categorical_concentration": "How evenly a cluster spreads over the labels of a column.",
}


def terms_in(text: str) -> dict[str, str]:
    """Return the terms that `text` uses, with their meanings."""
    words = " " + " ".join(re.findall(r"[\w-]+", text.lower())) + " "
    return {
        term: meaning
        for term, meaning in sorted(TERMS.items(), key=lambda item: item[0].lower())
        if any(f" {term.lower()}{ending} " in words for ending in ("", "s"))
    }
