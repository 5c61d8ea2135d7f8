# bin/moto_server, bin/aws, and bin/python with moto, boto3, botocore and cryptography.
from_pypi 'moto[server]==5.2.7' awscli==1.46.3
