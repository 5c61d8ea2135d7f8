# bin/cloud-init: Debian 12's, which is 22.4, always without a network. bin/python has its modules.
from_debian cloud-init python3-{attr,certifi,chardet,charset-normalizer,configobj,idna,jinja2} \
    python3-{json-pointer,jsonpatch,jsonschema,markupsafe,netifaces,oauthlib,pkg-resources} \
    python3-{pyrsistent,requests,serial,six,urllib3,yaml}
/usr/bin/python3 -m compileall -q usr/lib/python3
launcher cloud-init "PYTHONPATH=$PREFIX/usr/lib/python3/dist-packages" \
    unshare --net /usr/bin/python3 "$PREFIX/usr/bin/cloud-init"
launcher python "PYTHONPATH=$PREFIX/usr/lib/python3/dist-packages" unshare --net /usr/bin/python3
