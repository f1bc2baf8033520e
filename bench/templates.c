#include "bench/templates.h"

#include "base/memory.h"

const struct eb_resource_template eb_resource_templates[] = {
	{
		"aws_instance",
		"'ami': 'ami-0@v',\n'arn': 'arn:aws:ec2:eu-west-1:@a:instance/i-0@i',\n"
		"'associate_public_ip_address': @b,\n'availability_zone': 'eu-west-1@z',\n"
		"'credit_specification': [\n{\n'cpu_credits': 'unlimited'\n}\n],\n"
		"'disable_api_termination': false,\n'ebs_optimized': @b,\n"
		"'iam_instance_profile': '@m-node',\n'id': 'i-0@i',\n"
		"'instance_state': 'running',\n'instance_type': 't3.large',\n"
		"'primary_network_interface_id': 'eni-0@8@8',\n'private_ip': '10.@n.@n.@n',\n"
		"'root_block_device': [\n{\n'delete_on_termination': true,\n"
		"'device_name': '/dev/xvda',\n'encrypted': true,\n'iops': 3000,\n"
		"'volume_id': 'vol-0@8@8',\n'volume_size': @n,\n'volume_type': 'gp3'\n}\n],\n"
		"'subnet_id': 'subnet-0@v',\n'user_data': '@8@8@8@8@8',\n",
	},
	{
		"aws_security_group",
		"'arn': 'arn:aws:ec2:eu-west-1:@a:security-group/sg-0@i',\n"
		"'description': 'Lets @w reach @w',\n'egress': [],\n'id': 'sg-0@i',\n"
		"'ingress': [\n{\n'cidr_blocks': [\n'10.@n.@n.0/24',\n'10.@n.@n.0/24'\n],\n"
		"'from_port': 443,\n'ipv6_cidr_blocks': [],\n'protocol': 'tcp',\n"
		"'security_groups': [\n'sg-0@8@8'\n],\n'self': @b,\n'to_port': 443\n}\n],\n"
		"'name': '@m-@r',\n'owner_id': '@a',\n'revoke_rules_on_delete': false,\n"
		"'timeouts': null,\n'vpc_id': 'vpc-0@v',\n",
	},
	{
		"aws_iam_role",
		"'arn': 'arn:aws:iam::@a:role/@m-@r',\n"
		"'assume_role_policy': "
		"'{\\'Statement\\':[{\\'Action\\':\\'sts:AssumeRole\\',\\'Effect\\':\\'Allow\\',\\'"
		"Principal\\':{\\'Service\\':\\'ec2.amazonaws.com\\'}}],\\'Version\\':\\'2012-10-"
		"17\\'}',\n"
		"'force_detach_policies': @b,\n'id': '@m-@r',\n'managed_policy_arns': [\n"
		"'arn:aws:iam::@a:policy/@w-@w'\n],\n'max_session_duration': 3600,\n"
		"'name': '@m-@r',\n'path': '/',\n'permissions_boundary': null,\n"
		"'unique_id': 'AROA@i',\n",
	},
	{
		"aws_subnet",
		"'arn': 'arn:aws:ec2:eu-west-1:@a:subnet/subnet-0@i',\n"
		"'assign_ipv6_address_on_creation': false,\n"
		"'availability_zone': 'eu-west-1@z',\n'cidr_block': '10.@n.@n.0/24',\n"
		"'enable_dns64': false,\n'id': 'subnet-0@i',\n'ipv6_cidr_block': '',\n"
		"'map_public_ip_on_launch': @b,\n'owner_id': '@a',\n"
		"'private_dns_hostname_type_on_launch': 'ip-name',\n'timeouts': null,\n"
		"'vpc_id': 'vpc-0@v',\n",
	},
	{
		"aws_s3_bucket",
		"'arn': 'arn:aws:s3:::@r-@i',\n'bucket': '@r-@i',\n"
		"'bucket_domain_name': '@r-@i.s3.amazonaws.com',\n'force_destroy': @b,\n"
		"'id': '@r-@i',\n'lifecycle_rule': [],\n'region': 'eu-west-1',\n"
		"'server_side_encryption_configuration': [\n{\n"
		"'kms_master_key_id': '@8-@4-@4-@4-@8@4',\n'sse_algorithm': 'aws:kms'\n}\n],\n"
		"'versioning': [\n{\n'enabled': @b,\n'mfa_delete': false\n}\n],\n",
	},
	{
		"aws_lb_target_group",
		"'arn': 'arn:aws:elasticloadbalancing:eu-west-1:@a:targetgroup/@r/@i',\n"
		"'arn_suffix': 'targetgroup/@r/@i',\n'deregistration_delay': '@n',\n"
		"'health_check': [\n{\n'enabled': true,\n'interval': 30,\n'matcher': '200',\n"
		"'path': '/@w/health',\n'timeout': 5\n}\n],\n"
		"'id': 'arn:aws:elasticloadbalancing:eu-west-1:@a:targetgroup/@r/@i',\n"
		"'name': '@r',\n'port': 8@n,\n'protocol': 'HTTP',\n'target_type': 'ip',\n"
		"'vpc_id': 'vpc-0@v',\n",
	},
};

const size_t eb_resource_template_count = EB_COUNT(eb_resource_templates);

const char eb_resource_tail[] =
	"'tags': {\n'Checksum': '@8@8@8@8@8@8@8@8',\n'Commit': '@8@8@8@8@8',\n"
	"'Request': '@8-@4-@4-@4-@8@4',\n"
	"'Component': '@w',\n'Name': '@m-@r',\n'Release': '@e'\n},\n"
	"'tags_all': {\n'Environment': 'production',\n'ManagedBy': 'terraform',\n"
	"'Name': '@m-@r'\n}\n},\n'sensitive_attributes': [],\n"
	"'private': 'eyJzY2hlbWFfdmVyc2lvbiI6IjEifQ==',\n'dependencies': [\n@d\n]\n}\n"
	"]\n}";
