# bin/tofu, and plugins/ for `tofu init -plugin-dir`.
provider=6.46.0
from_conda opentofu=1.11.5 "terraform-provider-aws=$provider"
folder=plugins/registry.opentofu.org/hashicorp/aws/$provider/linux_$(dpkg --print-architecture)
mkdir -p "$folder"
ln "$(find conda -type f -name 'terraform-provider-aws*' -executable -print -quit)" \
    "$folder/terraform-provider-aws_v$provider"
