"""Readable names, with units, for the scenario's fields."""

FIELD_LABELS = {
    "num_users": "Number of users",
    "antennas_x": "Antenna columns",
    "antennas_z": "Antenna rows",
    "max_power_dbm": "Power budget (dBm)",
    "rate_threshold": "Rate threshold (bit/s/Hz)",
    "harvest_threshold_dbm": "Harvesting threshold (dBm)",
    "noise_dbm": "Antenna noise (dBm)",
    "decoder_noise_dbm": "Decoder noise (dBm)",
    "inverse_xpd": "Inverse cross-polarization discrimination",
    "rician_db": "Rician factor (dB)",
    "carrier_ghz": "Carrier frequency (GHz)",
    "path_loss_exponent": "Path-loss exponent",
    "x_range_m": "Users' range in x (m)",
    "y_range_m": "Users' range in y (m)",
    "z_range_m": "Users' range in z (m)",
    "csi_uncertainty": "Channel uncertainty δ",
    "min_distance_m": "Least distance (m)",
    "harvest_efficiency": "Harvesting efficiency",
    "rate_penalty": "Rate penalty (per bit/s/Hz)",
    "harvest_penalty": "Harvesting penalty (per user)",
    "channel": "Channel model",
    "polarization": "Polarization",
    "estimation_nmse_db": "Estimation error, NMSE (dB)",
    "phase_bits": "Phase resolution (bits)",
    "harvester": "Harvester",
    "harvester_saturation_dbm": "Harvester saturation (dBm)",
    "harvester_midpoint_dbm": "Harvester midpoint (dBm)",
    "harvester_steepness_per_w": "Harvester steepness (1/W)",
    "rate_weight": "Rate weight",
    "objective": "Objective",
    "amplifier_efficiency": "Amplifier efficiency",
    "circuit_power_dbm": "Circuit power (dBm)",
    "receiver": "Receiver",
    "bs_polarization": "Base-station polarization",
    "user_polarization": "User polarization",
    "user_gain_db": "User combiner gain (dB)",
    "slots": "Episode length (slots)",
    "fading_correlation": "Fading correlation between slots",
    "blockage_db": "Blockage loss (dB)",
    "blocked_share": "Share of slots blocked",
    "blocked_slots": "Mean blockage length (slots)",
    "battery_slots": "Battery capacity (slots)",
    "buffer_slots": "Queue capacity (slots)",
    "arrival_probability": "Arrival probability",
    "antenna_power_dbm": "Power limit of each antenna (dBm)",
    "insertion_loss_db": "Insertion loss (dB)",
    "user_positions_m": "Users' positions (m)",
    "scattered_paths": "Scattered paths",
    "pilot_power_dbm": "Pilot power (dBm)",
    "bs_noise_dbm": "Base-station noise (dBm)",
    "coherence_symbols": "Coherence interval (symbols)",
    "sounding": "Sounding",
}
_UNITS = {"dbm": "dBm", "db": "dB", "w": "W", "m": "m", "s": "s", "hz": "Hz", "ghz": "GHz", "rad": "rad", "deg": "°"}


def label_of(field: str) -> str:
    """An axis label for a field. One that is not built in takes its unit from the end of its name.

    Examples:
        >>> label_of("max_power_dbm"), label_of("mean_gain_db")
        ('Power budget (dBm)', 'Mean gain (dB)')
    """
    if field in FIELD_LABELS:
        return FIELD_LABELS[field]
    name, _, unit = field.rpartition("_")
    text = f"{name} ({_UNITS[unit]})" if name and unit in _UNITS else field
    return text[:1].upper() + text[1:].replace("_", " ")
