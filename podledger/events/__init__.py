"""Decisions as Kubernetes Events, so that they show in `kubectl describe`."""
