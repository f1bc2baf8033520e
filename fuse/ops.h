/* ops.h - the requests of the FUSE protocol. The session's user data is the eb_fs. */
#pragma once

extern const struct fuse_lowlevel_ops eb_fuse_ops;
