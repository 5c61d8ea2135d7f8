"""moto's server, with what its IAM lacks before it can judge a real policy.

moto checks signatures and actions, but knows the resource only in S3 and passes every condition. This adds the
resources and condition keys of the calls that a node makes, and the KMS calls that S3 makes on a caller's behalf.
"""

import base64
import fnmatch
import json
import re
import threading

from moto import server, settings
from moto.autoscaling.models import autoscaling_backends
from moto.core.authorization import ActionAuthenticatorMixin
from moto.iam import access_control as iam
from moto.kms.utils import _deserialize_ciphertext_blob
from moto.secretsmanager.models import secretsmanager_backends

current = threading.local()


def like(pattern, text):
    pattern = re.sub(r"\$\{([*?$])\}", r"[\1]", pattern.replace("[", "[[]"))
    return fnmatch.fnmatchcase(text, pattern) or None


def conditions_hold(conditions):
    def holds(operator, key, allowed):
        allowed = [allowed] if isinstance(allowed, str) else allowed
        allowed = [re.sub(r"\$\{(\w+:\w+)\}", lambda name: current.keys.get(name[1], ["\0"])[0], a) for a in allowed]
        if operator.endswith("StringEquals"):
            allowed = [re.sub(r"(?<!\$\{)[*?]", r"${\g<0>}", a) for a in allowed]
        results = [any(like(a, value) for a in allowed) for value in current.keys.get(key, [])]
        return all(results) if operator.startswith("ForAllValues:") else any(results)

    return all(holds(operator, *test) for operator, tests in conditions.items() for test in tests.items())


def checks_of(response, request, resource):
    """Each action, resource and set of condition keys that AWS would authorize for the request."""
    action, region, account = request._action, request._region, request.account_id
    arn = f"arn:aws:{request._service}:{region}:{account}"
    keys = {}

    def field(name):
        if "json" in response.headers.get("Content-Type", ""):
            return json.loads(response.body).get(name)
        return response.querystring.get(name, [None])[0]

    if action == "kms:Decrypt":
        resource = f"{arn}:key/{_deserialize_ciphertext_blob(base64.b64decode(field('CiphertextBlob'))).key_id}"
        keys = {f"kms:EncryptionContext:{name}": [v] for name, v in (field("EncryptionContext") or {}).items()}
        keys["kms:ResourceAliases"] = list(getattr(response.kms_backend.keys.get(resource[-36:]), "aliases", []))
    elif action in ("kms:GenerateDataKey", "kms:GetPublicKey", "kms:Sign"):
        resource = f"{arn}:key/{response.kms_backend.any_id_to_key_id(field('KeyId'))}"
    elif action == "ssm:GetParameter":
        resource = f"{arn}:parameter/{field('Name').split(':parameter/')[-1].split(':')[0].lstrip('/')}"
    elif action == "secretsmanager:GetSecretValue":
        secret = secretsmanager_backends[account][region].secrets.get(field("SecretId"))
        resource = secret.arn if secret else field("SecretId")
    elif action == "eks:DescribeCluster":
        resource = f"{arn}:cluster/{response.path.split('/')[-1]}"
    elif action == "ec2:CreateTags":
        resource = f"{arn}:instance/{field('ResourceId.1')}"
        keys = {"ec2:InstanceID": [field("ResourceId.1")], "aws:TagKeys": [field("Tag.1.Key")]}
    elif action == "autoscaling:SetInstanceHealth":
        groups = autoscaling_backends[account][region].autoscaling_groups.values()
        resource = next((g.arn for g in groups for s in g.instance_states if s.instance.id == field("InstanceId")), "*")
    yield action, resource, keys

    on_behalf = {"s3:GetObject": "kms:Decrypt", "s3:GetObjectVersion": "kms:Decrypt", "s3:PutObject": "kms:GenerateDataKey"}
    if action in on_behalf and response.method != "HEAD":
        encryption = getattr(response.backend.buckets.get(response.bucket_name), "encryption", None)
        key = encryption and encryption["Rule"]["ApplyServerSideEncryptionByDefault"].get("KMSMasterKeyID")
        if key:
            yield on_behalf[action], key, {"kms:ViaService": [f"s3.{region}.amazonaws.com"]}


def check_action_permitted(request, resource, original=iam.IAMRequestBase.check_action_permitted):
    session = getattr(request._access_key, "_session_name", None)
    if session is None:
        return original(request, resource)
    for action, name, keys in checks_of(current.response, request, resource):
        request._action, current.keys = action, keys | {"aws:userid": [f"AROAEXAMPLE:{session}"]}
        original(request, name)
    return None


def is_action_permitted(statement, action, *rest, original=iam.IAMPolicyStatement.is_action_permitted):
    result = original(statement, action, *rest)
    is_met = result != iam.PermissionResult.PERMITTED or conditions_hold(statement._statement.get("Condition", {}))
    return result if is_met else iam.PermissionResult.NEUTRAL


def authorize(response, *rest, original=ActionAuthenticatorMixin._authenticate_and_authorize_action):
    current.response, data = response, response.data
    # moto would sign the parsed parameters of a GET to EKS as if they were its body.
    if "/eks/" in response.headers.get("Authorization", "") and settings.INITIAL_NO_AUTH_ACTION_COUNT == 0:
        response.data = {}
    try:
        original(response, *rest)
    finally:
        response.data = data


iam.IAMPolicyStatement._match = staticmethod(like)
iam.IAMPolicyStatement._check_conditions = lambda *_: True
iam.IAMPolicyStatement.is_action_permitted = is_action_permitted
iam.IAMRequestBase.check_action_permitted = check_action_permitted
ActionAuthenticatorMixin._authenticate_and_authorize_action = authorize
server.main()
