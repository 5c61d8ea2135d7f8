# ansible.tar: ansible-core and its libraries, compiled, for the Python 3.11 of the boot rig's image.
python3 -m pip install --quiet --disable-pip-version-check --target ansible ansible-core==2.19.3
tar -cf ansible.tar ansible
