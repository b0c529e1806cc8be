openapi: 3.0.3
info:
  title: berth
  version: '1'
  description: Served on the unix socket <root>/berth.sock. reference/api.md has the conventions.
  license:
    name: Apache-2.0

paths:
  /v1/routes:
    get:
      operationId: listRoutes
      summary: List the routes that this daemon serves
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Route'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/status:
    get:
      operationId: getStatus
      summary: Show what is unsettled, and why
      parameters:
      - name: Prefer
        in: header
        description: List 20 unsettled items at most.
        schema: {type: string, enum: [return=minimal]}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Status'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/retry:
    post:
      operationId: retry
      summary: Cut every back-off short
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Retried'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/events:
    get:
      operationId: listEvents
      summary: List what has happened since the daemon started
      parameters:
      - {$ref: '#/components/parameters/follow'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Event'}}}
        default: {$ref: '#/components/responses/Failure'}
  /metrics:
    get:
      operationId: getMetrics
      summary: Get the metrics for Prometheus
      responses:
        '200':
          description: Done.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/backup:
    post:
      operationId: backUp
      summary: Write a consistent copy of the store
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/BackupRequest'}}
      responses:
        '201':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Backup'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/shutdown:
    post:
      operationId: shutDown
      summary: Unmount and detach everything, for a host that is shutting down; berthd keeps running
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/kubeconfig:
    post:
      operationId: getKubeconfig
      summary: Turn the Kubernetes API stand-in on, and get its kubeconfig
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: object}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/custom-resources/check:
    post:
      operationId: checkCustomResource
      summary: Check a CustomResourceDefinition, and an object against it, and store neither
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [definition]
              properties:
                definition: {type: object}
                object: {type: object}
      responses:
        '200':
          description: Both are sound.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/custom-resources/{resource}:
    parameters:
    - {$ref: '#/components/parameters/resource'}
    get:
      operationId: listCustomResources
      summary: List the objects of a custom kind, in all namespaces
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/CustomResource'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/custom-resources/{resource}/{name}:
    parameters:
    - {$ref: '#/components/parameters/resource'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getClusterCustomResource
      summary: Show a definition, or a custom resource that has no namespace
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putClusterCustomResource
      summary: Create or change a definition, or a custom resource that has no namespace
      description: A server-side apply by the manager `berth`. Fields that others have set stay.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteClusterCustomResource
      summary: Delete a definition, or a custom resource that has no namespace
      description: It waits for the object's finalizers. A definition that has objects is refused.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/custom-resources/{resource}/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/resource'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getCustomResource
      summary: Show a custom resource
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putCustomResource
      summary: Create or change a custom resource
      description: A server-side apply by the manager `berth`. Fields that others have set stay.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/CustomResource'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteCustomResource
      summary: Delete a custom resource
      description: It waits for the object's finalizers.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/volumes:
    get:
      operationId: listAllVolumes
      summary: List the volumes of every namespace
      parameters:
      - {$ref: '#/components/parameters/usage'}
      - {$ref: '#/components/parameters/containers'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listVolumes
      summary: List volumes
      parameters:
      - {$ref: '#/components/parameters/usage'}
      - {$ref: '#/components/parameters/containers'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getVolume
      summary: Show a volume
      parameters:
      - {$ref: '#/components/parameters/usage'}
      - {$ref: '#/components/parameters/containers'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putVolume
      summary: Create or register a volume
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/compare'}
      - {$ref: '#/components/parameters/complete'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/VolumeRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteVolume
      summary: Destroy a volume and its data
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/uid'}
      - {$ref: '#/components/parameters/force'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Removal'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/deregister:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: deregisterVolume
      summary: Forget a volume, and leave its data
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/uid'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Removal'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/write-off:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: writeOffVolume
      summary: Take a detach that is owed or keeps failing as done
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [changed]
                properties:
                  changed: {type: boolean}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/rename:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: renameVolume
      summary: Give a volume another name, once it is free
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/RenameRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/revert:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: revertVolume
      summary: Put a restored snapshot in a volume's place, once it is free
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/RevertRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/expand:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: expandVolume
      summary: Grow a volume
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/ExpandRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/modify:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: modifyVolume
      summary: Change a volume's mutable parameters
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/ModifyRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/settings:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: changeVolumeSettings
      summary: Change a volume's labels, protection or other settings
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/SettingsRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/bind:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: bindVolume
      summary: Give a PersistentVolume the name of the claim that binds it
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/BindRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/volumes/{name}/persistent-volume:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: exportVolume
      summary: Show a ready volume as a PersistentVolume of Kubernetes, without credentials
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: object}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/persistent-volumes/match:
    post:
      operationId: matchPersistentVolumes
      summary: Ask which claims would be bound to which PersistentVolumes, and change nothing
      description: >-
        The objects are judged together, and against the catalog. There may be 5,000, in up to 32
        requests. The daemon keeps 8 unfinished drafts.
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/MatchRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Match'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/persistent-volumes:
    get:
      operationId: listPersistentVolumes
      summary: List the volumes that came from PersistentVolume manifests
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/PersistentVolume'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/capacity:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      operationId: getCapacity
      summary: Ask how much room there is for such a volume
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/VolumeRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Capacity'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/snapshots:
    get:
      operationId: listAllSnapshots
      summary: List the snapshots of every namespace
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Snapshot'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/snapshots:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listSnapshots
      summary: List snapshots
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Snapshot'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/snapshots/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getSnapshot
      summary: Show a snapshot
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putSnapshot
      summary: Take a snapshot
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/compare'}
      - {$ref: '#/components/parameters/complete'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/SnapshotRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteSnapshot
      summary: Destroy a snapshot
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/uid'}
      - {$ref: '#/components/parameters/force'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Removal'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/snapshots/{name}/deregister:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: deregisterSnapshot
      summary: Forget a snapshot, and leave its data
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/uid'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Removal'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/schedules:
    get:
      operationId: listAllSchedules
      summary: List the schedules of every namespace
      parameters:
      - {$ref: '#/components/parameters/commands'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Schedule'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/schedules:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listSchedules
      summary: List schedules
      parameters:
      - {$ref: '#/components/parameters/commands'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Schedule'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/schedules/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getSchedule
      summary: Show a schedule, with the last copy of each volume
      parameters:
      - {$ref: '#/components/parameters/commands'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Schedule'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putSchedule
      summary: Make a schedule, and let this host run its commands
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {name: dryRun, in: query, description: "Only check it. The reply is {}.", schema: {type: boolean}}
      - {name: replace, in: query, description: Change one that has other settings., schema: {type: boolean}}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/ScheduleRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Schedule'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Schedule'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteSchedule
      summary: Delete a schedule, and keep its copies
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/schedules/{name}/run:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: runSchedule
      summary: Run it now, and wait until every copy is safe. Hanging up ends the run
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Schedule'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/secrets/{name}/restic/init:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: initRepository
      summary: Make the restic repository that a secret names, unless it exists
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: object, properties: {created: {type: boolean}}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/secrets/{name}/restic/backups:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: listResticBackups
      summary: List berth's backups there, by volume and then from the oldest
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/ResticBackup'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/secrets/{name}/restic/restore:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: restoreResticBackup
      summary: Write a backup into the volume that a workload is filling. Hanging up ends that
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/RestoreRequest'}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
    get:
      operationId: getRestore
      summary: Show how far that is
      parameters:
      - {name: workload, in: query, required: true, schema: {type: string}}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Restore'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/storage-classes:
    get:
      operationId: listStorageClasses
      summary: List storage classes
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/StorageClass'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/storage-classes/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getStorageClass
      summary: Show a storage class
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/StorageClass'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putStorageClass
      summary: Create or change a storage class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/completeClass'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/StorageClassRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/StorageClass'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/StorageClass'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteStorageClass
      summary: Delete a storage class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/snapshot-classes:
    get:
      operationId: listSnapshotClasses
      summary: List snapshot classes
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/SnapshotClass'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/snapshot-classes/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getSnapshotClass
      summary: Show a snapshot class
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/SnapshotClass'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putSnapshotClass
      summary: Create or change a snapshot class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/completeClass'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/SnapshotClassRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/SnapshotClass'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/SnapshotClass'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteSnapshotClass
      summary: Delete a snapshot class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/attributes-classes:
    get:
      operationId: listAttributesClasses
      summary: List attributes classes
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/AttributesClass'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/attributes-classes/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getAttributesClass
      summary: Show an attributes class
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/AttributesClass'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putAttributesClass
      summary: Create or change an attributes class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/completeClass'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/AttributesClassRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/AttributesClass'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/AttributesClass'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteAttributesClass
      summary: Delete an attributes class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/secrets:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listSecrets
      summary: List secrets
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Secret'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/secrets/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getSecret
      summary: Show a secret
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Secret'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putSecret
      summary: Create or rotate a secret
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/SecretRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Secret'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Secret'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteSecret
      summary: Delete a secret
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/configmaps:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listConfigMaps
      summary: List config maps
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/ConfigMap'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/configmaps/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getConfigMap
      summary: Show a config map
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/ConfigMap'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putConfigMap
      summary: Create or replace a config map
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/ConfigMapRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/ConfigMap'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/ConfigMap'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteConfigMap
      summary: Delete a config map
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/workloads:
    get:
      operationId: listAllWorkloads
      summary: List the workloads of every namespace
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Workload'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/workloads:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listWorkloads
      summary: List this node's workloads
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Workload'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/workloads/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getWorkload
      summary: Show a workload
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Workload'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: acquire
      summary: Acquire volumes and devices, all or none, or renew a TTL
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/WorkloadRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Workload'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Workload'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: release
      summary: Release a workload
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/force'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Release'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/workloads/{name}/found-empty:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: noteFoundEmpty
      summary: Say that the volume which a workload is to fill has nothing in it
      description: >-
        Without this, a volume whose `subDir` parameter goes by its name is forgotten, and not deleted,
        if the workload ends before its commit.
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: object}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/workloads/{name}/commit:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: commitWorkload
      summary: Release a workload, and make the volume that it has filled ready
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: deregister
        in: query
        description: Forget that volume instead, and leave its data. The reply may then be empty.
        schema: {type: boolean}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Volume'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins:
    get:
      operationId: listPlugins
      summary: List plugins, with one entry for each type
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/PluginEntry'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getPlugin
      summary: Show a plugin
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putPlugin
      summary: Declare all the processes or pods of a supervised plugin
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/force'}
      - {$ref: '#/components/parameters/startTimeout'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/PluginRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: removePlugin
      summary: Remove a plugin or one instance
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/force'}
      - {$ref: '#/components/parameters/instance'}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}/run:
    parameters:
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: runPlugin
      summary: Run processes, and keep the plugin's others
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/force'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/PluginRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}/instances:
    parameters:
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: addInstance
      summary: Add a CSI driver that is already running
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/InstanceRequest'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}/settings:
    parameters:
    - {$ref: '#/components/parameters/name'}
    put:
      operationId: putSettings
      summary: Change a plugin's settings
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Settings'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}/restart:
    parameters:
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: restartPlugin
      summary: Replace a supervised plugin's processes
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/force'}
      - {$ref: '#/components/parameters/startTimeout'}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Plugin'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}/logs:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getLogs
      summary: Get the end of a supervised plugin's output
      parameters:
      - {$ref: '#/components/parameters/lines'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Logs'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/plugins/{name}/volumes:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: listBackendVolumes
      summary: List what a plugin's backend holds, a page at a time
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/token'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/BackendPage'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/devices:
    get:
      operationId: listDevices
      summary: List this node's devices
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Device'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/device-classes:
    get:
      operationId: listDeviceClasses
      summary: List device classes
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Resource'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/device-classes/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getDeviceClass
      summary: Show a device class
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putDeviceClass
      summary: Create or change a device class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Resource'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteDeviceClass
      summary: Delete a device class
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/device-taint-rules:
    get:
      operationId: listDeviceTaintRules
      summary: List device taint rules
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Resource'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/device-taint-rules/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getDeviceTaintRule
      summary: Show a device taint rule
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putDeviceTaintRule
      summary: Create or change a device taint rule
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Resource'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteDeviceTaintRule
      summary: Delete a device taint rule
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/resource-claims:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listResourceClaims
      summary: List resource claims
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Resource'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/resource-claims/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getResourceClaim
      summary: Show a resource claim
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putResourceClaim
      summary: Create or change a resource claim
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Resource'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteResourceClaim
      summary: Delete a resource claim
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/resource-claim-templates:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      operationId: listResourceClaimTemplates
      summary: List resource claim templates
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Resource'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/namespaces/{namespace}/resource-claim-templates/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getResourceClaimTemplate
      summary: Show a resource claim template
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: putResourceClaimTemplate
      summary: Create or change a resource claim template
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      - {$ref: '#/components/parameters/dryRun'}
      requestBody:
        content:
          application/json: {schema: {$ref: '#/components/schemas/Resource'}}
      responses:
        '200':
          description: It was so already.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        '201':
          description: Changed.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Resource'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: deleteResourceClaimTemplate
      summary: Delete a resource claim template
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: List the cluster's nodes
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Node'}}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      operationId: getNode
      summary: Show a node
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Node'}}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: removeNode
      summary: Forget a node
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Empty'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes/{name}/fence:
    parameters:
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: fenceNode
      summary: Take a node's volumes away from it
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - {$ref: '#/components/parameters/wait'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Node'}}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes/{name}/label:
    parameters:
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: labelNode
      summary: Change what drivers are told of a node
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: What is left out stays, and null removes a value.
              properties:
                labels: {type: object, additionalProperties: {type: string, nullable: true}}
                providerID: {type: string, nullable: true}
                addresses: {type: array, items: {type: string}, nullable: true}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Node'}}
        default: {$ref: '#/components/responses/Failure'}

  /v1/nodes/{name}/unfence:
    parameters:
    - {$ref: '#/components/parameters/name'}
    post:
      operationId: unfenceNode
      summary: Let a node take claims again
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Done.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Node'}}
        default: {$ref: '#/components/responses/Failure'}

components:
  parameters:
    namespace:
      name: namespace
      in: path
      required: true
      description: Such as default.
      schema: {type: string}
    name:
      name: name
      in: path
      required: true
      description: A slash in the name of a device plugin is written %2F.
      schema: {type: string}
    resource:
      name: resource
      in: path
      required: true
      description: The name of a definition; for the definitions themselves, customresourcedefinitions.apiextensions.k8s.io.
      schema: {type: string}
    timeout:
      name: timeout
      in: query
      description: A duration, or none. The default is 5m.
      schema: {type: string}
    startTimeout:
      name: startTimeout
      in: query
      description: A duration. The plugin's pods have at least this long to become healthy. It is not stored.
      schema: {type: string}
    wait:
      name: wait
      in: query
      description: If false, reply once the wish is stored.
      schema: {type: boolean}
    force:
      name: force
      in: query
      description: Override what would refuse it.
      schema: {type: boolean}
    dryRun:
      name: dryRun
      in: query
      description: Only check the body.
      schema: {type: boolean}
    commands:
      name: commands
      in: query
      description: Also show a schedule's commands, and what one that failed has printed.
      schema: {type: boolean}
    compare:
      name: dryRun
      in: query
      description: >-
        Only compare the body with what has this name. The reply is that object if the PUT would accept it, 409 if
        not, and {} if there is none.
      schema: {type: boolean}
    complete:
      name: complete
      in: query
      description: >-
        If true the body is all that the object is to have, as in a manifest: a setting that it omits is removed, or
        is a conflict. By default such a setting stays.
      schema: {type: boolean}
    completeClass:
      name: complete
      in: query
      description: If false, a class of the same plugin keeps the settings that the body omits.
      schema: {type: boolean, default: true}
    uid:
      name: uid
      in: query
      description: Answer 409, and remove nothing, if the object has another UID.
      schema: {type: string}
    usage:
      name: usage
      in: query
      description: Have the plugins measure first.
      schema: {type: boolean}
    containers:
      name: containers
      in: query
      description: Ask this host's container engines first, and add the member of this name.
      schema: {type: boolean}
    follow:
      name: follow
      in: query
      description: Send the history and then new events, one on each line, as application/x-ndjson.
      schema: {type: boolean}
    instance:
      name: instance
      in: query
      description: Only this instance.
      schema: {type: string}
    lines:
      name: lines
      in: query
      description: At most this many for each process. The default is 1000.
      schema: {type: integer, format: int64}
    token:
      name: token
      in: query
      description: The nextToken of the page before.
      schema: {type: string}
  responses:
    Failure:
      description: The request failed.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Failure'}}
  schemas:
    Map:
      type: object
      additionalProperties: {type: string}
    Size:
      description: Bytes, or text such as 10Gi.
      oneOf: [{type: integer, format: int64}, {type: string}]
    Duration:
      description: Such as 500ms, 30s or 1h30m.
      type: string
    Empty:
      type: object
      properties: {}
    Failure:
      type: object
      required: [error]
      properties:
        error: {$ref: '#/components/schemas/Error'}
    Error:
      type: object
      required: [kind, message]
      properties:
        kind: {type: string, enum: [failed, invalid, not-found, conflict, busy, denied, unsupported, unavailable,
            timeout, too-large, refused, corrupt]}
        message: {type: string, description: For people. Its wording may change.}
    Route:
      type: object
      required: [method, path, query]
      properties:
        method: {type: string}
        path: {type: string}
        query: {type: array, items: {type: string}, description: The keys that its query may have.}
    Status:
      type: object
      required: [version, node, root, pid, cdiDir, sharedCatalog, volumes, workloads, unsettledCount,
        stalledCount, unsettled]
      properties:
        version: {type: string}
        node: {type: string}
        root: {type: string}
        pid: {type: integer, format: int64}
        cdiDir: {type: string}
        volumePluginSocket: {type: string}
        sharedCatalog: {type: boolean, description: The catalog is in etcd.}
        storeRestored: {type: boolean, description: 'When this daemon started, its store was lost or older than the last one.'}
        cutOff: {type: string, description: Why this node can take no claims now.}
        volumes: {type: integer, format: int64}
        workloads: {type: integer, format: int64}
        unsettledCount: {type: integer, format: int64}
        stalledCount: {type: integer, format: int64}
        unsettled:
          type: array
          items: {$ref: '#/components/schemas/Unsettled'}
          description: At most 200, stalls first.
        refusedKubernetesRequests:
          type: array
          description: What the Kubernetes API stand-in did not serve or allow. At most 64, the latest last.
          items:
            type: object
            required: [program, request, reason, count, lastAt]
            properties:
              driver: {type: string, description: The plugin whose credentials were used.}
              program: {type: string, description: The start of the User-Agent.}
              request: {type: string}
              reason: {type: string}
              count: {type: integer, format: int64}
              lastAt: {type: string, format: date-time}
    Unsettled:
      type: object
      required: [kind, object, since, stalled]
      properties:
        kind: {type: string}
        object: {type: string}
        step: {type: string, description: In flight or backing off.}
        waitingFor: {type: string}
        plugin: {type: string}
        since: {type: string, format: date-time}
        stalled: {type: boolean}
        failures: {type: integer, format: int64}
        lastError: {type: string}
        nextRetry: {type: string, format: date-time}
        hint: {type: string, description: What an operator can do.}
    Retried:
      type: object
      required: [retried]
      properties:
        retried: {type: integer, format: int64}
    Event:
      type: object
      required: [sequence, time, level, kind, object, reason, message]
      properties:
        sequence: {type: integer, format: int64, description: Goes on across restarts.}
        time: {type: string, format: date-time}
        level: {type: string, enum: [info, warning]}
        kind: {type: string}
        object: {type: string}
        reason: {type: string}
        message: {type: string}
        by: {type: string, description: 'The user and process that asked for it, if any did.'}
    BackupRequest:
      type: object
      required: [path]
      properties:
        path: {type: string, description: Absolute. The file must not exist.}
    Backup:
      type: object
      required: [path, sizeBytes]
      properties:
        path: {type: string}
        sizeBytes: {type: integer, format: int64}
    VolumeRequest:
      description: With a handle it registers a volume that exists. Without, it creates one.
      type: object
      properties:
        plugin: {type: string}
        class: {type: string}
        handle: {type: string}
        size: {$ref: '#/components/schemas/Size'}
        maxSize: {$ref: '#/components/schemas/Size'}
        accessMode: {type: string, enum: [single-node-writer, single-node-reader-only, multi-node-reader-only,
            multi-node-single-writer, multi-node-multi-writer, single-node-single-writer, single-node-multi-writer,
            ReadWriteOnce, ReadWriteOncePod, ReadOnlyMany, ReadWriteMany]}
        block: {type: boolean}
        fsType: {type: string}
        mountOptions: {type: array, items: {type: string}, description: Never returned.}
        owner: {type: string}
        group: {type: string}
        mode: {type: string}
        subPath: {type: string}
        fsGroup: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        mutableParameters: {$ref: '#/components/schemas/Map'}
        context: {$ref: '#/components/schemas/Map'}
        annotations:
          allOf: [{$ref: '#/components/schemas/Map'}]
          description: For the templates of its class. They are not kept.
        secrets:
          allOf: [{$ref: '#/components/schemas/Map'}]
          description: From default, provision, controllerPublish, nodeStage, nodePublish, controllerExpand,
            nodeExpand or controllerModify to NAME or NAMESPACE/NAME.
        requisiteTopology: {type: array, items: {$ref: '#/components/schemas/Map'}}
        preferredTopology: {type: array, items: {$ref: '#/components/schemas/Map'}}
        fromSnapshot: {type: string}
        fromVolume: {type: string}
        reclaimPolicy: {type: string, enum: [delete, retain]}
        holder: {type: string, description: A workload of this node. It is deleted when that has ended.}
        readOnly: {type: boolean, description: Of a registered volume. Every attach and mount is read-only.}
        labels: {$ref: '#/components/schemas/Map'}
        protected: {type: boolean, description: Every deletion and deregistration is refused.}
        workload: {type: string, description: The volume is deleted once this workload has used it and is gone.}
        repeatCalls: {type: boolean, description: Each call of the controller is made twice. Events tell how that went.}
        persistentVolume: {type: object, description: What it offers to claims. Its member bound stays true once it is.}
    Volume:
      type: object
      required: [name, namespace, uid, plugin, handle, capacityBytes, state, registered, createdAt, claims,
        attachments, accessMode, block, mountOptionCount, parameters, mutableParameters, context, secrets,
        topology, reclaimPolicy]
      properties:
        name: {type: string}
        namespace: {type: string}
        uid: {type: string}
        driver: {type: string, description: What the driver that has the volume calls itself.}
        plugin: {type: string}
        handle: {type: string, description: Empty until the plugin has said.}
        capacityBytes: {type: integer, format: int64, description: 0 if the plugin did not say.}
        state: {type: string, enum: [ready, creating, filling, validating, failed, deleting]}
        holder: {allOf: [{$ref: '#/components/schemas/HolderReference'}], description: It is temporary or being filled.}
        reservedBy: {allOf: [{$ref: '#/components/schemas/HolderReference'}], description: It admits no new writer.}
        replaced: {type: boolean, description: A revert or a move gave its name to another volume.}
        previous: {type: string, description: In the reply to a revert or a commit. The volume that was replaced.}
        registered: {type: boolean, description: berth did not create it.}
        host: {type: string, description: The only node that has it.}
        createdAt: {type: string, format: date-time}
        claims: {type: array, items: {$ref: '#/components/schemas/Claim'}}
        attachments: {type: array, items: {$ref: '#/components/schemas/Attachment'}}
        owedDetaches: {type: array, items: {type: string}, description: The nodes on which a forced release passed over the detach.}
        accessMode: {type: string, enum: [single-node-writer, single-node-reader-only, multi-node-reader-only,
            multi-node-single-writer, multi-node-multi-writer, single-node-single-writer, single-node-multi-writer]}
        block: {type: boolean}
        fsType: {type: string}
        mountOptionCount: {type: integer, format: int64}
        mountOptions: {type: array, items: {type: string}, description: With `***` for each credential.}
        owner: {type: string}
        group: {type: string}
        mode: {type: string}
        subPath: {type: string}
        fsGroup: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        mutableParameters: {$ref: '#/components/schemas/Map'}
        pendingParameters: {$ref: '#/components/schemas/Map'}
        context: {$ref: '#/components/schemas/Map'}
        secrets: {allOf: [{$ref: '#/components/schemas/Map'}], description: Names only.}
        topology: {type: array, items: {$ref: '#/components/schemas/Map'}}
        reclaimPolicy: {type: string, enum: [delete, retain]}
        createdBy:
          description: The container engine that asked for it, if one did.
          type: object
          required: [engine, node, user]
          properties:
            engine: {type: string, enum: [docker, podman]}
            node: {type: string}
            user: {type: integer, format: int64}
        class: {type: string}
        fromSnapshot: {type: string}
        fromVolume: {type: string}
        readOnly: {type: boolean}
        labels: {$ref: '#/components/schemas/Map'}
        protected: {type: boolean}
        workload: {type: string}
        repeatCalls: {type: boolean}
        expansion: {$ref: '#/components/schemas/Expansion'}
        usage: {$ref: '#/components/schemas/Usage'}
        health:
          description: This and the next four are only in the reply to a GET.
          type: object
          required: [state]
          properties:
            state: {type: string, enum: [ok, idle, unknown, full, abnormal, stalled, unreachable, failed]}
            message: {type: string, description: 'What is wrong, if anything is.'}
        space: {$ref: '#/components/schemas/Space'}
        usedBy: {type: array, items: {type: string}, description: Its holders as people know them.}
        lastUse:
          type: object
          required: [endedAt]
          properties:
            endedAt: {type: string, format: date-time}
            holder: {type: string}
        lastCopyAt: {type: string, format: date-time, description: Of its newest snapshot or backup.}
        containers: {type: array, items: {type: string}, description: 'Those that refer to it, running or not.'}
        condition: {$ref: '#/components/schemas/Condition'}
        lastError: {type: string}
        waitingFor: {type: string}
        hint: {type: string}
    Space:
      description: How full a volume is, or was when it was last measured.
      type: object
      required: [scope, totalBytes, usedBytes, availableBytes, usedPercent, measuredAt, current]
      properties:
        scope:
          type: string
          enum: [volume, disk, share]
          description: With disk, only usedBytes is the volume's own. With share, nothing is.
        totalBytes: {type: integer, format: int64}
        usedBytes: {type: integer, format: int64}
        availableBytes: {type: integer, format: int64}
        usedPercent: {type: integer, description: As df counts.}
        inodesPercent: {type: integer}
        measuredAt: {type: string, format: date-time}
        current: {type: boolean, description: 'False if it is from an earlier use, or measuring fails now.'}
        outdated: {type: boolean, description: 'True if it may have changed since, so that it sets off no alert.'}
    Claim:
      description: A claim that is not taken is a past one, and keeps its slot until it is gone.
      type: object
      required: [workload, uid, node, mode, state]
      properties:
        workload: {type: string}
        uid: {type: string}
        node: {type: string}
        mode: {type: string, enum: [read, write]}
        state: {type: string, enum: [taken, unpublishing, node-detached, controller-detached]}
    Attachment:
      type: object
      required: [node, state]
      properties:
        node: {type: string}
        csiNodeId: {type: string}
        state: {type: string, enum: [attaching, attached, detaching]}
        lastError: {type: string}
    Expansion:
      description: One that is not finished.
      type: object
      required: [sizeBytes, step]
      properties:
        sizeBytes: {type: integer, format: int64}
        step: {type: string, enum: [controller, node]}
        lastError: {type: string}
    Usage:
      type: object
      required: [measuredAt]
      properties:
        measuredAt: {type: string, format: date-time}
        error: {type: string}
        totalBytes: {type: integer, format: int64}
        usedBytes: {type: integer, format: int64}
        availableBytes: {type: integer, format: int64}
        totalInodes: {type: integer, format: int64}
        usedInodes: {type: integer, format: int64}
        availableInodes: {type: integer, format: int64}
    Condition:
      type: object
      required: [abnormal, message]
      properties:
        abnormal: {type: boolean}
        message: {type: string}
    Removal:
      type: object
      properties:
        hint: {type: string}
    RenameRequest:
      type: object
      required: [name]
      properties:
        name: {type: string}
        force: {type: boolean, description: Even if stopped containers refer to the old name.}
    RevertRequest:
      type: object
      required: [snapshot]
      properties:
        snapshot: {type: string}
    HolderReference:
      type: object
      required: [workload, uid, node]
      properties:
        workload: {type: string}
        uid: {type: string}
        node: {type: string}
    ExpandRequest:
      type: object
      required: [size]
      properties:
        size: {$ref: '#/components/schemas/Size'}
    ModifyRequest:
      type: object
      required: [mutableParameters]
      properties:
        mutableParameters: {$ref: '#/components/schemas/Map'}
    SettingsRequest:
      description: >-
        A JSON merge patch: a map changes key by key, and null removes. The first five change at any time, the
        others while the volume is not in use, and the last two only if it was registered.
      type: object
      properties:
        labels: {type: object, additionalProperties: {type: string, nullable: true}}
        protected: {type: boolean}
        secrets: {type: object, additionalProperties: {type: string, nullable: true}}
        reclaimPolicy: {type: string, enum: [delete, retain]}
        maxSize: {type: integer, format: int64, nullable: true}
        accessMode: {type: string}
        mountOptions: {type: array, items: {type: string}, nullable: true}
        owner: {type: string, nullable: true}
        group: {type: string, nullable: true}
        mode: {type: string, nullable: true}
        subPath: {type: string, nullable: true}
        fsGroup: {type: string, nullable: true}
        fsType: {type: string, nullable: true}
        readOnly: {type: boolean}
    BindRequest:
      type: object
      required: [namespace, name]
      properties:
        namespace: {type: string}
        name: {type: string}
        claim: {$ref: '#/components/schemas/PersistentVolumeClaim'}
    PersistentVolumeClaim:
      type: object
      description: What a claim asks of a PersistentVolume. Binding stores it as persistentVolume.claim.
      properties:
        class: {type: string}
        volumeName: {type: string}
        existingOnly: {type: boolean, description: No volume is to be created for it.}
        size: {$ref: '#/components/schemas/Size'}
        block: {type: boolean}
        accessModes: {type: array, items: {type: string}}
        matchLabels: {type: object, additionalProperties: {type: string}}
        matchExpressions:
          type: array
          items:
            type: object
            required: [key, operator]
            properties:
              key: {type: string}
              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
              values: {type: array, items: {type: string}}
    MatchRequest:
      type: object
      properties:
        objects:
          type: array
          items:
            type: object
            description: A PersistentVolume, a claim, or with neither member another new volume.
            required: [namespace, name]
            properties:
              namespace: {type: string}
              name: {type: string, description: That of its claimRef if it has one.}
              size: {$ref: '#/components/schemas/Size'}
              plugin: {type: string}
              handle: {type: string}
              block: {type: boolean}
              persistentVolume: {type: object}
              claim: {$ref: '#/components/schemas/PersistentVolumeClaim'}
        more: {type: boolean, description: More objects follow in another request.}
        draft: {type: string, description: From the reply to the request before.}
    Match:
      type: object
      properties:
        draft: {type: string, description: Only if more objects follow.}
        decisions:
          type: array
          description: One for each object, in their order.
          items:
            type: object
            required: [key]
            properties:
              key: {type: string, description: NAMESPACE/NAME of the volume that stands for it.}
              formerKey: {type: string, description: A stored PersistentVolume to bind to that name first.}
              paired: {type: boolean, description: It is one volume with another of the objects.}
              bound: {type: boolean, description: The volume is a bound PersistentVolume or is to be one.}
              satisfied: {type: boolean, description: The claim needs no new volume.}
              goesWithVolume: {type: boolean, description: Removing the claim removes nothing.}
              state: {type: string, description: Of the volume that has the key now.}
              expandFromBytes: {type: integer, format: int64, description: Its capacity if that is too small.}
              refusal: {type: string, description: Why the object cannot be applied.}
              field: {type: string, description: The field of the manifest that is at fault.}
    PersistentVolume:
      type: object
      required: [namespace, name, plugin, handle, capacityBytes, block, persistentVolume]
      properties:
        namespace: {type: string}
        name: {type: string}
        plugin: {type: string}
        handle: {type: string}
        capacityBytes: {type: integer, format: int64}
        block: {type: boolean}
        persistentVolume: {type: object}
    Capacity:
      type: object
      required: [plugin, availableBytes]
      properties:
        plugin: {type: string}
        availableBytes: {type: integer, format: int64}
        largestVolumeBytes: {type: integer, format: int64}
        smallestVolumeBytes: {type: integer, format: int64}
    BackendPage:
      type: object
      required: [volumes]
      properties:
        volumes: {type: array, items: {$ref: '#/components/schemas/BackendVolume'}}
        nextToken: {type: string}
    BackendVolume:
      type: object
      required: [handle, capacityBytes, context, topology, publishedNodeIds]
      properties:
        handle: {type: string}
        capacityBytes: {type: integer, format: int64}
        context: {$ref: '#/components/schemas/Map'}
        topology: {type: array, items: {$ref: '#/components/schemas/Map'}}
        publishedNodeIds: {type: array, items: {type: string}}
        condition: {$ref: '#/components/schemas/Condition'}
        volume: {type: string, description: 'NAMESPACE/NAME, if berth knows it.'}
    SnapshotRequest:
      description: Give volume to cut a snapshot, or plugin and handle to register one that exists.
      type: object
      properties:
        volume: {type: string}
        class: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        plugin: {type: string}
        handle: {type: string}
        holder: {type: string, description: A workload of this node. It is deleted when that has ended.}
        size: {type: integer, format: int64, description: With handle. The least that a restored volume needs.}
        block: {type: boolean, description: With handle. It is of a block volume.}
        secret: {type: string, description: With handle. For deleting it.}
        deletionPolicy: {type: string, enum: [delete, retain], description: With handle. The default is retain.}
    Snapshot:
      type: object
      required: [name, namespace, uid, volume, plugin, handle, sizeBytes, state, ready, parameters, deletionPolicy,
        createdAt]
      properties:
        name: {type: string}
        namespace: {type: string}
        uid: {type: string}
        volume: {type: string}
        plugin: {type: string}
        handle: {type: string}
        sizeBytes: {type: integer, format: int64}
        state: {type: string, enum: [creating, ready, failed, deleting]}
        ready: {type: boolean}
        host: {type: string}
        class: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        secret: {type: string}
        deletionPolicy: {type: string, enum: [delete, retain]}
        createdAt: {type: string, format: date-time}
        takenAt: {type: string, format: date-time}
        schedule: {type: string, description: The one that made it and will delete it.}
        group: {type: string, description: The same for snapshots that were cut together.}
        holder: {$ref: '#/components/schemas/HolderReference'}
        hint: {type: string}
        lastError: {type: string}
        waitingFor: {type: string}
    ScheduleRequest:
      type: object
      required: [every, keep]
      properties:
        volumes: {type: array, items: {type: string}}
        selector: {type: string}
        every: {$ref: '#/components/schemas/Duration'}
        at: {type: string, description: 'HH:MM'}
        timeZone: {type: string, description: Of `at`. The default is UTC.}
        keep: {type: integer}
        restic: {type: string, description: A secret. Without one the schedule keeps snapshots.}
        before: {type: string}
        after: {type: string}
        separately: {type: boolean}
    Schedule:
      type: object
      required: [name, namespace, uid, createdAt, volumes, every, keep, separately, hasCommands, nextRunAt, state,
        volumeCount]
      properties:
        name: {type: string}
        namespace: {type: string}
        uid: {type: string}
        createdAt: {type: string, format: date-time}
        volumes: {type: array, items: {type: string}}
        selector: {type: string}
        every: {$ref: '#/components/schemas/Duration'}
        at: {type: string, description: 'HH:MM'}
        timeZone: {type: string, description: Of `at`. The default is UTC.}
        keep: {type: integer}
        restic: {type: string, description: A secret. Without one the schedule keeps snapshots.}
        before: {type: string}
        after: {type: string}
        separately: {type: boolean}
        hasCommands: {type: boolean}
        nextRunAt: {type: string, format: date-time}
        state: {type: string, enum: [new, ok, running, failed, overdue]}
        volumeCount: {type: integer}
        lastCopyAt: {type: string, format: date-time, description: The oldest of its volumes' last copies.}
        lastError: {type: string}
        waitingFor: {type: string}
        progress: {$ref: '#/components/schemas/Progress'}
        copies: {type: array, items: {$ref: '#/components/schemas/ScheduledVolume'}, description: Not in a plain list.}
    ScheduledVolume:
      type: object
      required: [volume, running]
      properties:
        volume: {type: string}
        node: {type: string, description: The one that runs it.}
        running: {type: boolean}
        lastCopyAt: {type: string, format: date-time}
        snapshot: {type: string}
        backup: {type: string}
        cut: {type: string, description: The same for copies of one instant.}
        lastError: {type: string}
        output: {type: string, description: Of the command that failed.}
    Progress:
      type: object
      properties:
        doneBytes: {type: integer, format: int64}
        totalBytes: {type: integer, format: int64}
    ResticBackup:
      type: object
      required: [id, takenAt, settings]
      properties:
        id: {type: string}
        takenAt: {type: string, format: date-time}
        node: {type: string}
        volume: {type: string, description: NAMESPACE/NAME}
        volumeUid: {type: string}
        schedule: {type: string}
        scheduleUid: {type: string}
        run: {type: string}
        cut: {type: string}
        cutSize: {type: integer, description: How many backups have this cut if it is whole.}
        serial: {type: integer, format: int64}
        settings: {type: object, description: As in a request to create the volume.}
    RestoreRequest:
      type: object
      required: [backup, workload]
      properties:
        backup: {type: string, description: The whole ID.}
        workload: {type: string}
    Restore:
      type: object
      properties:
        waitingFor: {type: string}
        progress: {$ref: '#/components/schemas/Progress'}
    StorageClassRequest:
      type: object
      required: [plugin]
      properties:
        plugin: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        default: {type: boolean}
        reclaimPolicy: {type: string, enum: [delete, retain]}
        mountOptions: {type: array, items: {type: string}}
        allowExpansion: {type: boolean}
        allowedTopologies: {type: array, items: {$ref: '#/components/schemas/Map'}}
    StorageClass:
      type: object
      required: [name, plugin, parameters, default, reclaimPolicy, mountOptionCount, allowExpansion, allowedTopologies]
      properties:
        name: {type: string}
        plugin: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        default: {type: boolean}
        reclaimPolicy: {type: string, enum: [delete, retain]}
        mountOptionCount: {type: integer, format: int64}
        mountOptions: {type: array, items: {type: string}, description: With `***` for each credential.}
        allowExpansion: {type: boolean}
        allowedTopologies: {type: array, items: {$ref: '#/components/schemas/Map'}}
    SnapshotClassRequest:
      type: object
      required: [plugin]
      properties:
        plugin: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        default: {type: boolean}
        deletionPolicy: {type: string, enum: [delete, retain]}
    SnapshotClass:
      type: object
      required: [name, plugin, parameters, default, deletionPolicy]
      properties:
        name: {type: string}
        plugin: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
        default: {type: boolean}
        deletionPolicy: {type: string, enum: [delete, retain]}
    AttributesClassRequest:
      type: object
      required: [plugin]
      properties:
        plugin: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
    AttributesClass:
      description: Mutable parameters that a PersistentVolumeClaim can name.
      type: object
      required: [name, plugin, parameters]
      properties:
        name: {type: string}
        plugin: {type: string}
        parameters: {$ref: '#/components/schemas/Map'}
    SecretRequest:
      type: object
      properties:
        data: {$ref: '#/components/schemas/Map'}
    Secret:
      description: Values are never returned.
      type: object
      required: [name, namespace, keys]
      properties:
        name: {type: string}
        namespace: {type: string}
        keys: {type: array, items: {type: string}}
    ConfigMapRequest:
      type: object
      properties:
        data: {$ref: '#/components/schemas/Map'}
        binaryData: {$ref: '#/components/schemas/Map', description: Values in base64. They can only become files.}
    ConfigMap:
      type: object
      required: [name, namespace, data]
      properties:
        name: {type: string}
        namespace: {type: string}
        data: {$ref: '#/components/schemas/Map'}
        binaryData: {$ref: '#/components/schemas/Map'}
    WorkloadRequest:
      type: object
      properties:
        holder: {$ref: '#/components/schemas/Holder'}
        volumes: {type: array, items: {$ref: '#/components/schemas/VolumeWant'}}
        copies:
          description: Read-only copies of one instant. In the workload they follow its volumes, in this order.
          type: array
          items:
            description: Give volume or snapshot.
            type: object
            properties:
              volume: {type: string}
              snapshot: {type: string}
              mountPath: {type: string}
        fill:
          description: A new volume, which comes last and is deleted with the workload unless that is committed.
          type: object
          properties:
            name: {type: string}
            replaces: {type: string, description: Instead of name. This volume comes before it and is read-only.}
            spec: {type: object, description: A VolumeRequest with no source and no holder.}
        devices: {type: array, items: {$ref: '#/components/schemas/DeviceWant'}}
        resourceClaims: {type: array, items: {type: string}}
        pod: {$ref: '#/components/schemas/Pod'}
    Holder:
      description: 'What keeps a workload alive. The default is manual: only a release ends it.'
      type: object
      properties:
        type: {type: string, enum: [manual, process, run, ttl, engine, bind], description: A request cannot give engine.}
        pid: {type: integer, format: int64}
        ttl: {$ref: '#/components/schemas/Duration'}
        command: {type: string, description: 'The program that the process is about to execute, for lists.'}
    WorkloadHolder:
      description: A Holder, as a workload shows it.
      type: object
      properties:
        knownAs: {type: string, description: 'Such as `postgres[640] in db.service`.'}
        type: {type: string, enum: [manual, process, run, ttl, engine, bind]}
        pid: {type: integer, format: int64}
        ttl: {$ref: '#/components/schemas/Duration'}
        containers:
          description: The names of an engine's containers that use the volume, if the engine can be asked.
          type: array
          items: {type: string}
    VolumeWant:
      type: object
      required: [name]
      properties:
        name: {type: string}
        readOnly: {type: boolean}
        mountPath: {type: string}
        fsGroup: {type: string}
        repeatCalls: {type: boolean, description: Each call of the node is made twice. Events tell how that went.}
        inline: {$ref: '#/components/schemas/InlineVolume'}
    InlineVolume:
      description: A volume that lasts as long as its workload.
      type: object
      required: [plugin]
      properties:
        plugin: {type: string}
        attributes: {$ref: '#/components/schemas/Map'}
        fsType: {type: string}
        secret: {type: string}
    DeviceWant:
      type: object
      required: [class]
      properties:
        class: {type: string, description: 'A DeviceClass, a DRA driver or a device plugin.'}
        count: {type: integer, format: int64}
    Pod:
      type: object
      properties:
        resourceClaims: {type: array, items: {$ref: '#/components/schemas/PodClaim'}}
        containers: {type: array, items: {$ref: '#/components/schemas/PodContainer'}}
    PodClaim:
      type: object
      required: [name]
      properties:
        name: {type: string}
        resourceClaimName: {type: string}
        resourceClaimTemplateName: {type: string}
    PodContainer:
      type: object
      required: [name]
      properties:
        name: {type: string}
        init: {type: boolean, description: 'It ends before later ones start, and may use their devices.'}
        claims: {type: array, items: {$ref: '#/components/schemas/ContainerClaim'}}
        devices: {type: array, items: {$ref: '#/components/schemas/DeviceWant'}}
    ContainerClaim:
      type: object
      required: [name]
      properties:
        name: {type: string}
        request: {type: string}
    Workload:
      type: object
      required: [name, namespace, uid, state, holder, createdAt, volumes, cdiDevices]
      properties:
        name: {type: string}
        namespace: {type: string}
        uid: {type: string}
        state: {type: string, enum: [pending, ready, releasing]}
        holder: {$ref: '#/components/schemas/WorkloadHolder'}
        createdAt: {type: string, format: date-time}
        waitingFor: {type: string}
        volumes: {type: array, items: {$ref: '#/components/schemas/WorkloadVolume'}}
        cdiDevices: {type: array, items: {type: string}}
        cdiAlias: {type: string, description: One CDI name for all of them.}
        cdiAliasFile: {type: string}
        annotations: {$ref: '#/components/schemas/Map'}
        resourceClaims: {type: array, items: {$ref: '#/components/schemas/WorkloadClaim'}}
        containers: {type: array, items: {$ref: '#/components/schemas/WorkloadContainer'}}
    WorkloadVolume:
      type: object
      required: [name, path, state, readOnly, block, healthy, reconstructed]
      properties:
        name: {type: string}
        volume: {type: string, description: The name in the catalog of an inline volume.}
        path: {type: string, description: Where it is on the host.}
        state: {type: string, enum: [pending, uncertain, mounted, releasing]}
        readOnly: {type: boolean}
        block: {type: boolean}
        mountPath: {type: string}
        fsGroup: {type: string}
        healthy: {type: boolean}
        ailment: {type: string}
        reconstructed: {type: boolean}
    WorkloadClaim:
      type: object
      required: [name, uid, devices]
      properties:
        name: {type: string}
        uid: {type: string}
        devices: {type: array, items: {$ref: '#/components/schemas/AllocatedDevice'}}
    AllocatedDevice:
      type: object
      required: [request, driver, pool, name]
      properties:
        request: {type: string}
        class: {type: string}
        driver: {type: string}
        pool: {type: string}
        name: {type: string}
        adminAccess: {type: boolean}
        shareID: {type: string}
        consumedCapacity: {$ref: '#/components/schemas/Map'}
    WorkloadContainer:
      type: object
      required: [name, cdiDevices, annotations]
      properties:
        name: {type: string}
        cdiDevices: {type: array, items: {type: string}}
        annotations: {$ref: '#/components/schemas/Map'}
    Release:
      type: object
      required: [released]
      properties:
        released: {type: boolean, description: False if there was no such workload.}
        hint: {type: string}
        skipped:
          type: array
          items: {type: string}
          description: The calls that force passed over.
    PluginEntry:
      description: One type of one plugin.
      type: object
      required: [type, name, healthy, instances]
      properties:
        type: {type: string, enum: [csi-controller, csi-node, dra, device]}
        name: {type: string}
        healthy: {type: boolean}
        instances:
          type: array
          items: {$ref: '#/components/schemas/Instance'}
          description: The newest first.
    Instance:
      type: object
      required: [id, socket, origin, healthy, serving]
      properties:
        id: {type: string}
        socket: {type: string}
        origin: {type: string, enum: [added, discovered, supervised, announced]}
        healthy: {type: boolean}
        serving: {type: boolean}
        reason: {type: string, description: Why it is not healthy.}
        registrationSocket: {type: string}
        protocolVersion: {type: string}
        driver: {type: string}
        driverVersion: {type: string}
        capabilities: {type: array, items: {type: string}}
        nodeId: {type: string}
        maxVolumes: {type: integer, format: int64}
        topology: {$ref: '#/components/schemas/Map'}
    Plugin:
      type: object
      required: [name, healthy, types, processes, settings]
      properties:
        name: {type: string}
        healthy: {type: boolean}
        waitingFor: {type: string}
        failure: {type: string}
        types: {type: array, items: {$ref: '#/components/schemas/PluginEntry'}}
        processes: {type: array, items: {$ref: '#/components/schemas/Process'}}
        settings: {$ref: '#/components/schemas/Settings'}
    Process:
      type: object
      required: [id, type, stage, restarts, spec]
      properties:
        id: {type: string}
        type: {type: string, enum: [csi, csi-controller, csi-node, dra, device, network, init, container]}
        pod: {type: string}
        container: {type: string}
        healthy: {type: boolean}
        stage: {type: string, enum: [trial, active, retired]}
        pid: {type: integer, format: int64}
        restarts: {type: integer, format: int64}
        lastExit: {type: string}
        servesAs: {type: string}
        spec: {$ref: '#/components/schemas/ProcessSpec'}
    ProcessSpec:
      type: object
      properties:
        type: {type: string, enum: [csi, csi-controller, csi-node, dra, device, network, init, container]}
        command: {type: array, items: {type: string}}
        image: {type: string}
        env: {$ref: '#/components/schemas/Map'}
        envSecrets: {type: array, items: {type: string}}
        fileSecrets: {type: array, items: {$ref: '#/components/schemas/FileSecret'}}
        mounts: {type: array, items: {$ref: '#/components/schemas/ImageMount'}}
        update: {type: string, enum: [rolling, stop-first]}
        startTimeout: {$ref: '#/components/schemas/Duration'}
        entrypoint: {type: string}
        hostPID: {type: boolean}
        pod: {allOf: [{$ref: '#/components/schemas/PluginPod'}], description: Only in replies.}
        container: {allOf: [{$ref: '#/components/schemas/PluginPodContainer'}], description: Only in replies.}
    PluginPod:
      description: Its fields mean what they do in Kubernetes. Secrets and config maps are those of its namespace.
      type: object
      required: [name]
      properties:
        name: {type: string}
        namespace: {type: string}
        labels: {$ref: '#/components/schemas/Map'}
        annotations: {$ref: '#/components/schemas/Map'}
        serviceAccountName: {type: string}
        needsApi: {type: boolean, description: It gets the Kubernetes API without being tried without.}
        rights:
          type: array
          description: What it may do in the Kubernetes API, as rules of RBAC.
          items:
            type: object
            properties:
              namespace: {type: string, description: Without it the rule holds everywhere.}
              apiGroups: {type: array, items: {type: string}}
              resources: {type: array, items: {type: string}}
              resourceNames: {type: array, items: {type: string}}
              verbs: {type: array, items: {type: string}}
        hostNetwork: {type: boolean}
        hostPID: {type: boolean}
        hostIPC: {type: boolean}
        hostAliases: {type: array, items: {type: string}, description: 'Each is NAME:ADDRESS.'}
        fsGroup: {type: string}
        supplementalGroups: {type: array, items: {type: string}}
        imagePullSecrets: {type: array, items: {type: string}}
        terminationGracePeriod: {$ref: '#/components/schemas/Duration'}
        startTimeout: {$ref: '#/components/schemas/Duration'}
        volumes: {type: array, items: {$ref: '#/components/schemas/PluginPodVolume'}}
        initContainers: {type: array, items: {$ref: '#/components/schemas/PluginPodContainer'}}
        containers: {type: array, items: {$ref: '#/components/schemas/PluginPodContainer'}}
    PluginPodVolume:
      description: Has one of hostPath, emptyDir and files.
      type: object
      required: [name]
      properties:
        name: {type: string}
        hostPath: {type: string, description: /var/lib/kubelet stands for berth's root.}
        type: {type: string, enum: [DirectoryOrCreate, Directory, FileOrCreate, File, Socket, CharDevice, BlockDevice]}
        emptyDir: {type: boolean}
        files: {type: array, items: {$ref: '#/components/schemas/PluginPodFileSource'}}
        defaultMode: {type: string, description: In octal.}
    PluginPodFileSource:
      description: Without items it gives a file for each key.
      type: object
      properties:
        secret: {type: string}
        configMap: {type: string}
        optional: {type: boolean}
        items: {type: array, items: {$ref: '#/components/schemas/PluginPodFile'}}
    PluginPodFile:
      type: object
      required: [path]
      properties:
        key: {type: string}
        field: {type: string, description: Of the downward API.}
        path: {type: string}
        mode: {type: string, description: In octal.}
    PluginPodContainer:
      type: object
      required: [name, image]
      properties:
        name: {type: string}
        image: {type: string}
        imagePullPolicy: {type: string, enum: [IfNotPresent, Always, Never]}
        command: {type: array, items: {type: string}}
        args: {type: array, items: {type: string}}
        workingDir: {type: string}
        serves: {type: string, enum: [csi, csi-controller, csi-node, dra, device]}
        socket: {$ref: '#/components/schemas/PluginPodSocket'}
        required: {type: boolean, description: It decides the plugin's health though it serves nothing.}
        envFrom: {type: array, items: {$ref: '#/components/schemas/PluginPodVariableSource'}}
        env: {type: array, items: {$ref: '#/components/schemas/PluginPodVariable'}}
        mounts: {type: array, items: {$ref: '#/components/schemas/PluginPodMount'}}
        privileged: {type: boolean}
        user: {type: string}
        group: {type: string}
        addCapabilities: {type: array, items: {type: string}}
        dropCapabilities: {type: array, items: {type: string}}
        readOnlyRoot: {type: boolean}
        noNewPrivileges: {type: boolean}
        preStop: {type: array, items: {type: string}}
    PluginPodSocket:
      description: Where a container that serves CSI listens, in a volume of its pod.
      type: object
      required: [volume, path]
      properties:
        volume: {type: string}
        path: {type: string}
    PluginPodVariableSource:
      type: object
      properties:
        secret: {type: string}
        configMap: {type: string}
        optional: {type: boolean}
        prefix: {type: string}
    PluginPodVariable:
      type: object
      required: [name]
      properties:
        name: {type: string}
        value: {type: string}
        field: {type: string, description: Of the downward API; or the host's limits.cpu or limits.memory.}
        divisor: {type: integer, format: int64, description: In millicores or bytes.}
        secret: {type: string}
        configMap: {type: string}
        optional: {type: boolean}
        key: {type: string}
    PluginPodMount:
      type: object
      required: [volume, path]
      properties:
        volume: {type: string}
        path: {type: string}
        subPath: {type: string}
        readOnly: {type: boolean}
        propagation: {type: string, enum: [None, HostToContainer, Bidirectional]}
    FileSecret:
      type: object
      required: [secret]
      properties:
        secret: {type: string}
        target: {type: string}
    ImageMount:
      type: object
      required: [source, target]
      properties:
        source: {type: string}
        target: {type: string}
        readOnly: {type: boolean}
        propagation: {type: string, enum: [None, HostToContainer, Bidirectional]}
    Settings:
      description: See reference/plugins.md. In a request, those that are left out keep their values.
      type: object
      properties:
        attachRequired: {type: boolean}
        podInfoOnMount: {type: boolean}
        requiresRepublish: {type: boolean}
        republishInterval: {$ref: '#/components/schemas/Duration'}
        fsGroupPolicy: {type: string, enum: [ReadWriteOnceWithFSType, File, None]}
        volumeLifecycleModes: {type: array, items: {type: string, enum: [Persistent, Ephemeral]}}
        verifyMounts: {type: boolean}
        callTimeout: {$ref: '#/components/schemas/Duration'}
        maxControllerCalls: {type: integer, format: int64}
        halves: {type: string, enum: [both, controller, node]}
        hostLocal: {type: boolean}
        autoFenceAfter: {$ref: '#/components/schemas/Duration'}
        kubernetesApi: {type: string, enum: [auto, always, never]}
        createMetadata: {type: boolean}
        snapshotMetadata: {type: boolean}
        defaultFsType: {type: string}
        volumeNamePrefix: {type: string}
        volumeNameUuidLength: {type: integer, format: int64}
        snapshotNamePrefix: {type: string}
        snapshotNameUuidLength: {type: integer, format: int64}
        strictTopology: {type: boolean}
        defaultSize: {$ref: '#/components/schemas/Size'}
        controllerPublishReadOnly: {type: boolean}
    PluginRequest:
      type: object
      properties:
        processes: {type: array, items: {$ref: '#/components/schemas/ProcessSpec'}}
        pods: {type: array, items: {$ref: '#/components/schemas/PluginPod'}}
        settings: {$ref: '#/components/schemas/Settings'}
    InstanceRequest:
      type: object
      required: [socket]
      properties:
        socket: {type: string}
        id: {type: string}
        type: {type: string, enum: [csi, csi-controller, csi-node, dra, device]}
        settings: {$ref: '#/components/schemas/Settings'}
    Logs:
      type: object
      required: [name, processes]
      properties:
        name: {type: string}
        processes: {type: array, items: {$ref: '#/components/schemas/ProcessLog'}}
    ProcessLog:
      type: object
      required: [id, type, lines]
      properties:
        id: {type: string}
        type: {type: string, enum: [csi, csi-controller, csi-node, dra, device, network, init, container]}
        pod: {type: string}
        container: {type: string}
        lines: {type: array, items: {type: string}}
    Device:
      type: object
      required: [driver, pool, name, health, allocatedTo, workloads]
      properties:
        driver: {type: string}
        pool: {type: string}
        name: {type: string}
        health: {type: string, enum: [unknown, healthy, unhealthy]}
        message: {type: string}
        allocatedTo: {type: array, items: {type: string}, description: Resource claims.}
        workloads: {type: array, items: {type: string}}
        attributes: {type: object}
        capacity: {type: object}
        allowMultipleAllocations: {type: boolean}
        consumedCapacity: {$ref: '#/components/schemas/Map'}
        taints: {type: array, items: {type: object}, description: Its own and those of rules.}
    CustomResource:
      description: In Kubernetes' JSON form.
      type: object
      required: [apiVersion, metadata]
      additionalProperties: true
      properties:
        apiVersion: {type: string}
        kind: {type: string}
        metadata: {type: object}
    Resource:
      description: In the JSON form of resource.k8s.io/v1.
      type: object
      properties:
        apiVersion: {type: string}
        kind: {type: string}
        metadata: {type: object}
        spec: {type: object}
        status: {type: object}
    Node:
      type: object
      required: [name, state, connected, claims, leads]
      properties:
        name: {type: string}
        state: {type: string, enum: [up, lost, fenced]}
        connected: {type: boolean}
        claims: {type: integer, format: int64}
        leads: {type: array, items: {type: string}, description: Plugins.}
        readsFormat: {type: integer, format: int64, description: The latest format of the catalog that its daemon reads.}
        fenceReason: {type: string}
        labels: {$ref: '#/components/schemas/Map'}
        providerID: {type: string}
        addresses: {type: array, items: {type: string}}
        waitingFor: {type: string}
