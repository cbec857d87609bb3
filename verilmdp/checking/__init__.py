"""The trusted checker. docs/certificates.md has the soundness argument that it follows."""
