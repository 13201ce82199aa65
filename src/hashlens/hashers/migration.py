"""The fitted attributes that were renamed between saved formats 1 and 2."""

from typing import Any

from hashlens.hashers.serialization import SavedHasher, get_saved_name

RENAMED_ATTRIBUTES = {
    "hashlens:SH": {"waves_": "projections_"},
    "hashlens:BSH": {"leanings_": "label_mean_signs_", "mean_sides_": "mean_signs_"},
    "hashlens:LensHash": {
        "kind_": "label_type_",
        "looks_rooted_": "pca_uses_square_root_",
        "looks_mean_": "pca_mean_",
        "looks_axes_": "pca_axes_",
        "graph_stretch_": "graph_axis_scales_",
        "graph_width_": "graph_bandwidth_",
        "model_scorer_stretch_": "classifier_regressor_axis_scales_",
        "model_scorer_centres_": "classifier_regressor_landmarks_",
        "model_scorer_sharpness_": "classifier_regressor_gamma_",
        "model_scorer_of_centres_": "classifier_regressor_landmark_coefficients_",
        "model_scorer_of_anchors_": "classifier_regressor_anchor_coefficients_",
        "model_scorer_shortfalls_": "classifier_regressor_landmark_residuals_",
        "model_shapes_means_": "classifier_ppca_means_",
        "model_shapes_axes_": "classifier_ppca_axes_",
        "model_shapes_offsets_": "classifier_ppca_offsets_",
        "model_shapes_volumes_": "classifier_ppca_log_determinants_",
        "model_novelty_mass_": "classifier_novelty_anchor_affinities_",
        "model_novelty_knots_": "classifier_novelty_knots_",
        "model_novelty_chances_": "classifier_novelty_probabilities_",
        "model_columns_": "classifier_columns_",
        "model_n_labels_": "classifier_label_count_",
        "model_score_weight_": "classifier_regressor_weight_",
        "model_shape_weight_": "classifier_ppca_weight_",
        "model_slopes_": "classifier_slopes_",
        "model_intercepts_": "classifier_intercepts_",
        "model_exclusive_": "classifier_exclusive_",
        "model_unmet_": "classifier_unseen_label_probability_",
        "coder_splits_directions_": "quantizer_label_quantizer_directions_",
        "coder_splits_thresholds_": "quantizer_label_quantizer_thresholds_",
        "coder_splits_carried_": "quantizer_label_quantizer_threshold_shifts_",
        "coder_rotation_": "quantizer_projections_",
        "coder_implied_": "quantizer_label_bit_offsets_",
        "coder_thresholds_": "quantizer_thresholds_",
        "look_decoder_": "feature_decoder_",
        "chance_decoder_": "probability_decoder_",
    },
}
RENAMED_LABEL_TYPES = {"looks": "none", "classes": "multiclass", "tags": "multilabel"}


def migrate_state(saved: SavedHasher, cls: type) -> dict[str, Any]:
    """Return the state of `saved` in the current format. `cls` may be a user's subclass of a built-in method."""
    bases = cls.__mro__ if saved.format_version == 1 else ()
    names = {old: new for base in bases for old, new in RENAMED_ATTRIBUTES.get(get_saved_name(base), {}).items()}
    state = {names.get(name, name): value for name, value in saved.state.items()}
    if "kind_" in names:
        state["label_type_"] = RENAMED_LABEL_TYPES[state["label_type_"]]
    return state
