"""Many runs on Ray Tune: sweeps, and studies, which are sweeps with claims to test."""
