from shapecheck.kernels import registry


def test_all_versions_of_an_operator_are_in_one_family():
    """Families are imported only until one has the operator."""
    assert not any(registry.has_kernel(domain, "Unheard") for domain in ("", registry.MICROSOFT, registry.ML))
    families = {key: {kernel.function.__module__ for kernel in kernels} for key, kernels in registry._kernels.items()}
    assert len(families) > 200
    assert {key: modules for key, modules in families.items() if len(modules) > 1} == {}
