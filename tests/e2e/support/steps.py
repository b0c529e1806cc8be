"""Short names for the CSI calls of a volume's life."""

CREATE, DELETE = "CreateVolume", "DeleteVolume"
ATTACH, DETACH = "ControllerPublishVolume", "ControllerUnpublishVolume"
STAGE, UNSTAGE = "NodeStageVolume", "NodeUnstageVolume"
PUBLISH, UNPUBLISH = "NodePublishVolume", "NodeUnpublishVolume"
VALIDATE = "ValidateVolumeCapabilities"

UP = [ATTACH, STAGE, PUBLISH]
DOWN = [UNPUBLISH, UNSTAGE, DETACH]
INVERSE = dict(zip(UP, reversed(DOWN)))
